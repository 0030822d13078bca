"""Other people's contact files, each read as blocks of rows and then binned on a genome."""
