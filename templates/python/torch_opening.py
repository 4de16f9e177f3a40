"""PyTorch custom ops over the generated files beside this one, which are built on first use."""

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

import torch

# Every op by name, for torch.library.opcheck and the like. These take no defaults.
OPS: dict[str, typing.Any] = {}
