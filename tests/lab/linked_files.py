"""Four linked exports of a made-up shop, and the tables that they should become."""

from datetime import datetime
from decimal import Decimal

from tests.ingest.events.senders import table

FILES = {
    "customers.csv": "Cust No,Customer Name,E-mail address,Is Active\n007,Ada,ada@example.com,yes\n"
    "008,<b>Bob</b>,=1+1,no\n009,Cy,cy@example.com,yes\n",
    "products.csv": "SKU;Product;Unit price;Units in stock\nmug;Mug;4,50 €;3\npot;Pot;1.250 €;1\ncup;Cup;2,00 €;0\n",
    "orders.csv": "order_id,customer_no,order_date,total\n1,007,13/03/2024,9.00\n2,008,01/04/2024,1250.00\n"
    "3,009,02/04/2024,2.00\n4,009,14/04/2024,4.50\n",
    "order_items.csv": "order_id,line_no,sku,qty\n1,1,mug,2\n2,1,pot,1\n3,1,cup,1\n3,2,mug,0\n4,1,mug,1\n",
}
SPOILT = FILES | {
    "customers.csv": FILES["customers.csv"].replace("009,Cy,", "009,Cy, Jr,"),
    "orders.csv": FILES["orders.csv"].replace("1250.00", "12oo").replace("14/04/2024", "31/04/2024"),
}
EXPECTED = {
    "Customer": {
        "007": ("Ada", "ada@example.com", 1),
        "008": ("<b>Bob</b>", "=1+1", 0),
        "009": ("Cy", "cy@example.com", 1),
    },
    "Product": [("Cup", Decimal(2), 0), ("Mug", Decimal("4.5"), 3), ("Pot", Decimal(1250), 1)],
    "Order": {
        "1": ("007", datetime.fromisoformat("2024-03-13"), Decimal(9)),
        "2": ("008", datetime.fromisoformat("2024-04-01"), Decimal(1250)),
        "3": ("009", datetime.fromisoformat("2024-04-02"), Decimal(2)),
        "4": ("009", datetime.fromisoformat("2024-04-14"), Decimal("4.5")),
    },
    "OrderLine": {
        "1-1": ("1", "mug", 2),
        "2-1": ("2", "pot", 1),
        "3-1": ("3", "cup", 1),
        "3-2": ("3", "mug", 0),
        "4-1": ("4", "mug", 1),
    },
}


def written(folder, files):
    for name, text in files.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return [folder / name for name in files]


def stored(meadow):
    return {
        "Customer": table(meadow, "Customer", "Name", "Email", "Active"),
        "Product": sorted(table(meadow, "Product", "Name", "Price", "Stock").values()),
        "Order": table(meadow, "Order", "IDCustomer", "PlacedAt", "Total"),
        "OrderLine": table(meadow, "OrderLine", "IDOrder", "IDProduct", "Quantity"),
    }
