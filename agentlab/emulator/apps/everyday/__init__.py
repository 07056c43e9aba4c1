"""The apps that the suite `full` has beyond the core ones. They have tools and no screens."""

from agentlab.emulator.apps.everyday import (
    browser,
    calls,
    files,
    food,
    health,
    home,
    mail,
    maps,
    music,
    photos,
    rides,
    shop,
    todos,
    travel,
    wallet,
    weather,
)

EVERYDAY_APPS = (
    *(browser.app, calls.app, files.app, food.app, health.app, home.app, mail.app, maps.app),
    *(music.app, photos.app, rides.app, shop.app, todos.app, travel.app, wallet.app, weather.app),
)
