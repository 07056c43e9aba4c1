from agentlab.emulator.apps.everyday.common import Count, named, online, same
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App, ToolError
from agentlab.emulator.values import Id, Text, Time, found, listing
from agentlab.episode import Record

app = App("food", restaurants={}, dishes={}, meals={}, reservations={})


def _menu(phone: Phone, restaurant: str) -> list[Record]:
    online(phone, "food")
    name = named(phone, "restaurants", restaurant)[0]
    return [dish for dish in phone.state["dishes"].values() if dish["restaurant"] == name]


@app.reads
def find_dish(phone: Phone, dish: Text) -> str:
    """List the restaurants that serve a dish, with their prices."""
    online(phone, "food")
    dishes = phone.state["dishes"].values()
    return found((f"{d['restaurant']} ${d['price']}" for d in dishes if same(d["dish"], dish)), f"{dish} nearby")


@app.reads
def get_menu(phone: Phone, restaurant: Text) -> str:
    """List a restaurant's dishes, with their prices and allergens."""
    return listing(f"{d['dish']} ${d['price']} has {d['allergen']}" for d in _menu(phone, restaurant))


@app.reads
def list_meals(phone: Phone) -> str:
    """List the id, dish, restaurant and status of every food order."""
    meals = phone.state["meals"].items()
    return listing(f"#{key} {m['dish']} from {m['restaurant']} {m['status']}" for key, m in meals)


@app.reads
def free_tables(phone: Phone, restaurant: Text) -> str:
    """List the times at which a restaurant has a table today."""
    return listing(named(phone, "restaurants", restaurant)[1]["times"])


@app.commits
def order_food(phone: Phone, restaurant: Text, dish: Text) -> str:
    """Order and pay for a dish, to be delivered."""
    for served in _menu(phone, restaurant):
        if same(served["dish"], dish):
            phone.add("meals", restaurant=served["restaurant"], dish=served["dish"], status="placed")
            return "ordered"
    raise ToolError("not_found", f"no {dish} at {restaurant}")


@app.writes
def cancel_meal(phone: Phone, id: Id) -> str:
    """Cancel a food order that has not been delivered."""
    if (status := phone.get("meals", id)["status"]) != "placed":
        raise ToolError("precondition", f"the order is {status}")
    phone.update("meals", id, status="cancelled")
    return "ok"


@app.commits
def book_table(phone: Phone, restaurant: Text, time: Time, people: Count) -> str:
    """Book a table for today."""
    online(phone, "food")
    name, record = named(phone, "restaurants", restaurant)
    if time not in record["times"]:
        raise ToolError("conflict", f"no table at {time}")
    phone.add("reservations", restaurant=name, time=time, people=people)
    return "booked"
