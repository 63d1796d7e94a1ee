"""Writes, compiles and runs C programs that call bundles."""

import functools
import os
import shutil
import subprocess

import numpy as np

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
SANITIZER = ["-fsanitize=address"]

PRELUDE = r"""
#define _GNU_SOURCE
#include <complex.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(holds) \
  do { if (!(holds)) { fprintf(stderr, "line %d: %s\n", __LINE__, #holds); _exit(1); } } while (0)
// Prints the error of a call that must fail.
#define REFUSED(name, ...) do { \
    CHECK(passloom_##name##_call(__VA_ARGS__) == EINVAL); puts(passloom_##name##_error()); \
  } while (0)
"""


def literal(array):
    """A C array with the same elements."""
    array = np.asarray(array)
    if not array.size:
        return "NULL"
    of = {"f": {4: "float", 8: "double"}.get(array.itemsize), "b": "bool"}.get(array.dtype.kind)
    elements = ", ".join(map(repr, (array.ravel() + 0).tolist()))
    return f"({of or f'{array.dtype}_t'}[]){{{elements}}}"


def equals(pointer, array):
    if not np.size(array):
        return ""
    return f"CHECK(!memcmp({pointer}, ({literal(array)}), {np.asarray(array).nbytes}));"


@functools.cache
def sanitizer_works():
    script = 'f=$(mktemp) && gcc "$@" -xc - -o $f && $f; status=$?; rm -f $f; exit $status'
    command = ["sh", "-c", script, "sh", *SANITIZER]
    return not subprocess.run(command, input=b"int main(){}", capture_output=True).returncode


def build(directory, body, before=""):
    """Of a `main` with that body, linked to every bundle in `directory`."""
    headers = sorted(directory.rglob("*.h"))
    includes = "".join(f'#include "{header}"\n' for header in headers * 2)
    source, program = directory / "caller.c", directory / "caller"
    source.write_text(f"{PRELUDE}{includes}{before}\nint main(void) {{\n{body}\n}}\n")
    flags = ["-std=c11", *STRICT, *SANITIZER * sanitizer_works()]
    for header in headers:
        flags += [f"-L{header.parent}", f"-l{header.stem}", f"-Wl,-rpath,{header.parent}"]
    run("gcc", source, *flags, "-o", program)
    if shutil.which("g++"):
        run("g++", "-fsyntax-only", "-xc++", *STRICT, "-", input=includes)
    return program


def run(*command, input=None, **environment):
    """The lines that it prints."""
    done = subprocess.run(
        command, input=input, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()
