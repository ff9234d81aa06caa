#!/bin/sh
# Prints a man page from the help of the command that is its argument.
set -eu
rabbet=$1

# Turns each indented line of a term, two blanks and a description into a tagged paragraph.
to_roff() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e '/^Flags:$/d' -e 's/^$/.PP/' -e "s/^['.][^P]/\\\\\&&/" \
        -e 's/^  \(\\-\\-[^ ]* [^ ]*\)  *\(.*\)/.TP\n.B \1\n\\\&\2/' -e 's/^  [a-z].*/.nf\n&\n.fi/'
}

cat <<END
.TH RABBET 1 "" "$("$rabbet" --version)"
.SH NAME
rabbet \- compile a model once in a sandbox, cache it, and run it
.SH SYNOPSIS
.B rabbet
.IR COMMAND " [" FLAGS ]
.SH DESCRIPTION
Results go to standard output, as a table or, with \fB\-\-json\fR, as one object. Logs go to standard error.
.SH COMMANDS
END
for command in $("$rabbet" --help | sed -n 's/^  \([a-z]*\) .*/\1/p'); do
    echo ".SS $command"
    "$rabbet" "$command" --help | to_roff
done
cat <<'END'
.SH EXIT STATUS
0 for success, 1 for an error, 2 for wrong usage, and 3 if results disagree.
.SH ENVIRONMENT
.TP
.BR RABBET_CACHE_DIR ", " RABBET_CACHE_MAX_SIZE
Where compiled models are kept, and how much of them.
.TP
.BI RABBET_ BACKEND _LIB
A runtime's library, or the folder that holds it.
.TP
.B RABBET_WORKER
The program that compiles.
END
