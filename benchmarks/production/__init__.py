"""The default model on streams about many customers, shops or flights, with late labels."""
