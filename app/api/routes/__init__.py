"""The API's routes, and the parts that several of them share."""
