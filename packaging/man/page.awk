# Makes a manual page from a --help text and a template.
# Usage: awk -v version=VERSION -v date=DATE -f packaging/man/page.awk HELP TEMPLATE
#
# A template's line such as @options@ becomes that part of the help. The parts are synopsis,
# description, views, options, notes, status, examples, and variables for the options of mprun.

function replace(text, pattern, before, after,    done) {
    while (match(text, pattern)) {
        done = done substr(text, 1, RSTART - 1) before substr(text, RSTART, RLENGTH) after
        text = substr(text, RSTART + RLENGTH)
    }
    return done text
}

function literal(text) {
    gsub(/\\/, "&e", text)
    text = replace(text, "-", "\\", "")
    return (text ~ /^[.']/ ? "\\&" : "") text
}

# Options are bold and do not break. Words in capitals that the synopsis or an option has are italic.
function prose(text,    done, word) {
    sub(/^ +/, "", text)
    done = text ~ /^[.']/ ? "\\&" : ""
    while (match(text, /[-A-Za-z0-9_]+|\\/)) {
        done = done substr(text, 1, RSTART - 1)
        word = substr(text, RSTART, RLENGTH)
        text = substr(text, RSTART + RLENGTH)
        if (word ~ /^--?[A-Za-z]/)
            done = done "\\fB" literal(word) "\\fR"
        else
            done = done (word in placeholders ? "\\fI" word "\\fR" : literal(word))
    }
    return done text
}

function learn_placeholders(text,    words, i) {
    for (i = split(text, words, /[^-A-Za-z0-9]+/); i; i--)
        if (words[i] ~ /^[A-Z]+$/)
            placeholders[words[i]]
}

function add(part, text) {
    parts[part] = parts[part] text "\n"
}

function add_variable(term,    option, value, name) {
    match(term, /--[-a-z]+/)
    option = substr(term, RSTART, RLENGTH)
    value = substr(term, RSTART + RLENGTH + 1)
    gsub(/^=|]$/, "", value)
    if (option ~ /^--(attach|force|quiet|wait|output-fd|find-lost-in|help|version)$/)
        return
    name = toupper(substr(option, 3))
    gsub(/-/, "_", name)
    add("variables", ".TP 32\n\\fBMP_" name "\\fR=" (value == "" ? 1 : prose(value)) "\n" prose(option))
}

function add_entry(part, width,    term, text) {
    term = substr($0, 1, width)
    text = substr($0, width + 1)
    learn_placeholders(term)
    if (heading != "" && heading != "Views" && heading != "Options")
        add(part, ".SS " heading)
    heading = ""
    if (part == "options")
        add_variable(term)
    add(part, ".TP\n" (part == "views" ? "\\fB" prose(term) "\\fR" : prose(term)))
    add(part, text == "" ? "\\&" : prose(text))
    current = part
    has_entries = 1
}

function add_paragraph() {
    if (current == "") {
        current = /^(Exit status|Ends as)/ ? "status" : has_entries ? "notes" : "description"
        if (current in parts)
            add(current, ".PP")
    }
    if (current == "status")
        statuses = statuses " " $0
    else
        add(current, prose($0))
}

# "Exit status: 0 done; 1 failed" becomes a list. Other wording stays a paragraph.
function add_statuses(text,    before, code) {
    while (match(text, /[:;,] [0-9] /)) {
        before = substr(text, 1, RSTART - 1)
        code = substr(text, RSTART + 2, 1)
        text = substr(text, RSTART + RLENGTH)
        sub(/\.$/, "", text)
        if (before != " Exit status")
            add("status", prose(before) (before ~ /^ Exit/ ? ":" : ""))
        add("status", ".TP\n.B " code)
    }
    add("status", prose(text))
}

function read_help() {
    if (sub(/^[Uu]sage: /, "")) {
        learn_placeholders($0)
        add("synopsis", ".B " $1 "\n" prose(substr($0, length($1) + 1)))
    } else if (!NF) {
        current = ""
    } else if (/^[A-Z][a-z]*( [a-z]+)?( [a-z]+)?( [a-z]+)?:?$/) {
        heading = $0
        sub(/:$/, "", heading)
    } else if (heading ~ /^Example/) {
        sub(/^ +/, "")
        add("examples", literal($0))
    } else if (match($0, /^(  -[A-Za-z], |      )--[-a-z]+(\[?=[^ ]+| [A-Z][A-Z|]*| [a-z0-9]+\|[^ ]+)?/)) {
        add_entry("options", RLENGTH)
    } else if (match($0, /^  [a-z]+/)) {
        add_entry("views", RLENGTH)
    } else {
        add_paragraph()
    }
}

FNR == NR { read_help(); next }

FNR == 1 { add_statuses(statuses) }

/^@[a-z]+@$/ { printf "%s", parts[substr($0, 2, length($0) - 2)]; next }

/^\.TH / { print $0, date, "\"mp " version "\" \"mp manual\"\n.nh\n.ad l"; next }

{ print }
