"""The readers: one file a format, each returning `Records`."""

from importlib import import_module

from deconfound.data.corpus import Corpus, build_corpus
from deconfound.data.sources.restricted import require_corpus
from deconfound.errors import InputError
from deconfound.spec.study import Spec


def read_corpus(spec: Spec) -> Corpus:
    require_corpus(spec)
    try:
        records = import_module(f"{__name__}.{spec.data.kind}").read(spec.data)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror or error}.", "data.path") from None
    return build_corpus(records, spec.data)
