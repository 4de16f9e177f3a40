#!/bin/sh
# Runs a Windows program. Wine's own directory takes long to make, so it is kept.
export WINEPREFIX="${XDG_CACHE_HOME:-$HOME/.cache}/kiln-dev/wine" WINEDEBUG=-all
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
mkdir -p "$WINEPREFIX"
exec wine "$@"
