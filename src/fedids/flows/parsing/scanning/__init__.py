"""A sensor's long log, read by compiled loops. They take only flawless lines, and leave any other chunk to Polars.

They find each cell's span of bytes, and then read numbers and give each distinct text a code. With the codes, all later
work on addresses and words is done once for each.
"""
