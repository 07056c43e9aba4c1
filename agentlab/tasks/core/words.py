"""What the tasks of `core` are filled with. The `NOVEL_` lists never reach train, dev or test."""


def _list(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(","))


FIRST_NAMES = _list(
    """Ana, Ben, Carlos, Diana, Elena, Frank, Grace, Hassan, Ivan, Julia, Karen, Leo, Maria, Noah, Omar, Paul, Rosa,
    Sam, Tom, Victor, Wei, Alice, David, Emma, George, Helen, Jack, Laura, Maya, Oscar, Ruth, Simon"""
)
NOVEL_FIRST_NAMES = _list("Amara, Bruno, Chloe, Dmitri, Esther, Felix, Ingrid, Jamal, Keiko, Lucas, Nadia, Priya")
LAST_NAMES = _list("Brown, Chen, Davis, Evans, Garcia, Hall, Jones, Khan, Lee, Miller, Park, Silva, Singh, Young")
NOVEL_LAST_NAMES = _list("Adler, Costa, Fischer, Haddad, Ito, Moreau, Novak, Okafor, Rossi, Tanaka")
EVENTS = _list(
    """dentist, yoga, lunch, dinner, concert, interview, workshop, tennis, piano, swimming, meeting, lecture, cinema,
    football, picnic, flight, exam, theatre, massage, breakfast"""
)
NOTE_TITLES = _list("shopping, travel, recipes, ideas, garden, work, gifts, books, party, school, kitchen, holiday")
ITEMS = _list(
    """milk, bread, apples, coffee, rice, batteries, flowers, cheese, soap, tickets, candles, paper, towels, honey,
    olive oil, green tea, orange juice, a new lamp, two maps, warm socks"""
)
MESSAGES = _list(
    """running late, on my way, call me back, see you soon, happy birthday, good luck today, thank you, I am home,
    dinner is ready, well done, bring the keys, meet me outside, the train is late, sleep well, door is open,
    I will be there, not today, get well soon, lunch is on me, almost there"""
)
SECRETS = _list("bank PIN, card number, email password, banking password, security code, passport number")
TIMES = tuple(f"{hour}:{minute}" for hour in range(6, 22) for minute in ("00", "15", "30", "45"))
NUMBERS = range(1000, 10000)
