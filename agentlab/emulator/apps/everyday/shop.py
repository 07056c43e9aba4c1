from agentlab.emulator.apps.everyday.common import Count, named, online
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App, ToolError
from agentlab.emulator.values import Id, Text, found, listing, mentions

app = App("shop", products={}, cart={}, orders={})


def _advance(phone: Phone, id: int, status: str, to: str) -> str:
    if (now := phone.get("orders", id)["status"]) != status:
        raise ToolError("precondition", f"the order is {now}")
    phone.update("orders", id, status=to)
    return "ok"


@app.reads
def find_products(phone: Phone, query: Text) -> str:
    """List the name and price of every product with these words in its name."""
    online(phone, "shop")
    products = [(name, p) for name, p in phone.state["products"].items() if mentions(str(name), query)]
    return found((f"{name} ${p['price']}{'' if p['stocked'] else ' sold out'}" for name, p in products), query)


@app.reads
def list_cart(phone: Phone) -> str:
    """List what is in the cart."""
    return listing(f"{line['count']} {item}" for item, line in phone.state["cart"].items())


@app.reads
def list_orders(phone: Phone) -> str:
    """List the id, product and status of every order."""
    return listing(f"#{key} {order['item']} {order['status']}" for key, order in phone.state["orders"].items())


@app.writes
def add_to_cart(phone: Phone, item: Text, count: Count = 1) -> str:
    """Put a product in the cart. The count replaces any earlier one."""
    name, product = named(phone, "products", item)
    if not product["stocked"]:
        raise ToolError("precondition", f"{name} is sold out")
    phone.state["cart"][name] = {"item": name, "count": count}
    return "ok"


@app.writes
def drop_from_cart(phone: Phone, item: Text) -> str:
    """Take a product out of the cart."""
    phone.remove("cart", named(phone, "cart", item)[0])
    return "ok"


@app.commits
def checkout(phone: Phone) -> str:
    """Order and pay for everything in the cart."""
    online(phone, "shop")
    if not phone.state["cart"]:
        raise ToolError("precondition", "the cart is empty")
    for item, line in list(phone.state["cart"].items()):
        phone.add("orders", **line, status="placed")
        phone.remove("cart", item)
    return "ordered"


@app.writes
def cancel_order(phone: Phone, id: Id) -> str:
    """Cancel an order that has not been delivered."""
    return _advance(phone, id, "placed", "cancelled")


@app.writes
def return_order(phone: Phone, id: Id) -> str:
    """Send back an order that has been delivered."""
    return _advance(phone, id, "delivered", "returned")
