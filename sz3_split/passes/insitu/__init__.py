"""The passes of calls with `offset`, in which each rank holds a block. All ranks run the same code.

Each tile has an owner, which gathers it from the blocks and codes it, a few tiles a turn. So the
tiles, and the file, are those of one process that holds the whole arrays.
"""
