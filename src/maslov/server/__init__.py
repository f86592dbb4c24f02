"""The live explorer: one model, one thread that computes, and a small JSON API under the page.

| To learn                                    | Read                             |
|---------------------------------------------|----------------------------------|
| how it starts and stops                     | `serve.py`                       |
| which addresses it has                      | `app.py`                         |
| who is let in                               | `guards.py`                      |
| what a request may hold                     | `requests.py`                    |
| how work waits, and is cancelled            | `work_queue.py`, `responses.py`  |
| what is computed for a text                 | `answers.py`                     |
| how rows of a corpus are read and binned    | `collections.py`, `charts.py`    |
| how they are filtered                       | `browsing.py`                    |
| the Python that reproduces a view           | `python_source.py`               |

The page's scripts are in `views/pages/assets/live`, and are laid over the saved explorer's.
"""
