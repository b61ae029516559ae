"""Files and mapping files to records. Nothing here uses the network or a database."""
