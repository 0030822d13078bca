"""Other people's formats: contacts, cool files, cell tables and AnnData."""
