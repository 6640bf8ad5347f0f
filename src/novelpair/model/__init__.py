"""The trained thing: predict, search, evaluate, store and export."""
