"""Running a detector at a site: following logs, keeping alerts, delivering them and acting on them.

Any command may be killed, repeated or run beside another, so everything has one owner:

- A flow belongs to the first command that stores it. The others do not count it again (storing/ledger.py).
- An alert belongs to the store. A command changes it only inside a transaction (storing/keeper.py).
- A followed log belongs to one process for each store, and so does a receiver's queue (`Store.owning`).
- A file of a log is known by its content, never by its name (following/position.py).
- A block list belongs to fedids only while it holds exactly what fedids wrote (responding/blocking.py).
"""
