# What the scripts share that change a shader, in the text of `spirv-dis --raw-id`. Give this file to awk before them.

function say(text) { gsub(/; /, "\n", text); print text }

# A string can span lines, and hold text that looks like an instruction.
{
    was_in_string = in_string
    plain = $0
    gsub(/\\./, "", plain)
    if (gsub(/"/, "", plain) % 2) in_string = !in_string
}

{ is_entry = $1 == "OpEntryPoint" && $2 == "GLCompute" && $4 == "\"" entry "\"" }
