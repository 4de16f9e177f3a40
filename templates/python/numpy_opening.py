"""NumPy functions over the generated C file beside this one, which is built on first use."""

import ctypes
import dataclasses
import fcntl
import functools
import hashlib
import os
import pathlib
import platform
import shlex
import shutil
import subprocess
import tempfile
import typing

import numpy as np

_KERNELS: dict[str, "_Function"] = {}
