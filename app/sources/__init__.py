"""What `push` reads tables from: files, folders, archives, workbooks and databases."""
