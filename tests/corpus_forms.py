"""One corpus, saved by the libraries that people use, in every form and compression."""

import bz2
import gzip
import io
import json
import lzma

import numpy as np
import pandas as pd
import pyarrow as pa


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


COMPRESSIONS = {"": bytes, ".gz": gzip.compress, ".zst": zstd, ".bz2": bz2.compress, ".xz": lzma.compress}


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def saved(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def arrow_stream(frame):
    table = pa.Table.from_pandas(frame)
    stream = io.BytesIO()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return stream.getvalue()


def npy(array):
    return saved(lambda stream: np.save(stream, array))


def table_forms(column, values):
    """By file name, the bytes of a table that has this column between two others."""
    frame = pd.DataFrame({"id": range(len(values)), column: values, "label": "x"})
    as_text = frame.assign(**{column: [value if isinstance(value, str) else json.dumps(value) for value in values]})
    return {
        "rows.jsonl": frame.to_json(orient="records", lines=True).encode(),
        "rows.json": frame.to_json(orient="records", indent=2).encode(),
        "rows.csv": as_text.to_csv(index=False).encode(),
        "rows.tsv": as_text.to_csv(index=False, sep="\t").encode(),
        "rows.parquet": frame.to_parquet(row_group_size=2),
        "rows.feather": saved(frame.to_feather),
        "rows.arrow": arrow_stream(frame),
    }
