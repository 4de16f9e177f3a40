#!/bin/sh
# A $CC that spoils chosen variants. Each line of ./faults is a regular expression for
# configurations, a space, and C to put at the start of their calls. The file ./compiling exists
# while the real compiler runs.
set -eu

for source in "$@"; do
    case $source in *.c) ;; *) continue ;; esac
    awk '
        FILENAME == "faults" {
            patterns[FNR] = "pinned to (" $1 ")$"
            sub(/^[^ ]* /, "")
            statements[FNR] = $0
            next
        }
        FNR == 1 { print "#include <signal.h>\n#include <stdlib.h>\n#include <time.h>\n#include <unistd.h>" }
        /pinned to/ && match($0, /variant_[0-9]+/) {
            for (i in patterns)
                if ($0 ~ patterns[i])
                    spoilt["int " substr($0, RSTART, RLENGTH) "_call(void **kiln_arguments)"] = statements[i]
        }
        { print }
        previous in spoilt { print "void **a = kiln_arguments; " spoilt[previous] }
        { previous = $0 }
    ' faults "$source" >"$source.new"
    mv "$source.new" "$source"
done

touch compiling
trap 'rm -f compiling' EXIT
cc "$@"
