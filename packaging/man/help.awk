# Prints a tool's --help text, from the preprocessed C that holds it. The tool is not run, since it
# may be built for another processor. Usage: cc -E -P FILE.c | awk -v tool=NAME -f packaging/man/help.awk

{ source = source " " $0 }

function unescape(literal,    text, letter) {
    while (match(literal, /\\./)) {
        letter = substr(literal, RSTART + 1, 1)
        text = text substr(literal, 1, RSTART - 1) (letter == "n" ? "\n" : letter)
        literal = substr(literal, RSTART + 2)
    }
    return text literal
}

END {
    if (!match(source, "\"Usage: " tool " ")) {
        print "packaging/man/help.awk: no string in tools/" tool "/ starts with \"Usage: " tool "\"" >"/dev/stderr"
        exit 1
    }
    source = substr(source, RSTART)
    while (match(source, /^[ \t]*"([^"\\]|\\.)*"/)) {
        literal = substr(source, 1, RLENGTH - 1)
        source = substr(source, RLENGTH + 1)
        printf "%s", unescape(substr(literal, index(literal, "\"") + 1))
    }
}
