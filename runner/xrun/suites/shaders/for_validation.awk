# Prepares a shader for the validation layer's bounds checks. The variable `entry` names its entry point.
#
# The layer checks only a load or a store of a number, a vector or a matrix, through one access chain. It misses
# atomics, whole structures and arrays, and chains that start at another chain. In front of each of those, this puts a
# load of the last number that it touches, which the layer does check.
#
# It also drops what gets in the layer's way: other entry points, instructions that only debuggers read, and requests to
# unroll loops, since lavapipe takes minutes to compile the unrolled checks.

function constant(value) {
    if (!(value in constant_for)) declared = declared (constant_for[value] = "%index" value) " = OpConstant " word " " value "\n"
    return constant_for[value]
}

# Adds a load for an access through `pointer`, unless the layer sees the access itself, or it is not in a buffer.
function check(pointer, is_plain,    type, indices, class) {
    if (!(pointer in buffer)) return
    type = pointee[type_of[pointer]]
    class = class_of[type_of[pointer]]
    if (is_plain && !(type in last_part) && !(pointer in is_nested)) return
    for (indices = path[pointer]; type in last_part; type = last_part[type]) indices = indices " " constant(last_index[type])
    checks++
    declared = declared "%to_checked" checks " = OpTypePointer " class " " type "\n"
    lines[++count] = "%checked" checks " = OpAccessChain %to_checked" checks " " buffer[pointer] indices
    lines[++count] = "%ignored" checks " = OpLoad " type " %checked" checks
}

was_in_string { lines[++count] = $0; next }

is_entry { own = $3 }
$1 == "OpEntryPoint" && !is_entry { next }
$1 ~ /^OpExecutionMode/ && $2 != own { next }
$3 == "OpExtInstImport" && $4 ~ /^"NonSemantic/ { for_debuggers[$1]; next }
$3 == "OpExtInst" && $5 in for_debuggers { next }
$1 == "OpLoopMerge" && $4 == "Unroll" { $4 = "None" }

$3 == "OpTypeInt" && $4 == 32 { word = $1 }
$3 == "OpConstant" || $3 == "OpSpecConstant" { value_of[$1] = $5 }
$3 == "OpTypeStruct" && NF > 3 { last_part[$1] = $NF; last_index[$1] = NF - 4 }
$3 == "OpTypeArray" { last_part[$1] = $4; last_index[$1] = $5 in value_of ? value_of[$5] - 1 : 0 }
$3 == "OpTypePointer" { class_of[$1] = $4; pointee[$1] = $5 }
$3 == "OpVariable" && ($5 == "StorageBuffer" || $5 == "Uniform") { buffer[$1] = $1; type_of[$1] = $4 }
$3 == "OpFunction" && !first_function {
    first_function = count + 1
    if (!word) declared = (word = "%any_word") " = OpTypeInt 32 0\n"
}
$3 ~ /^Op((InBounds)?AccessChain|CopyObject)$/ && $5 in buffer {
    buffer[$1] = buffer[$5]; type_of[$1] = $4; path[$1] = path[$5]
    for (i = 6; i <= NF; i++) path[$1] = path[$1] " " $i
    if ($5 != buffer[$5] || $3 != "OpAccessChain") is_nested[$1]
}
$3 == "OpLoad" || $3 ~ /^OpAtomic/ { check($5, $3 == "OpLoad") }
$1 == "OpStore" || $1 == "OpAtomicStore" || $1 == "OpCopyMemory" { check($2, $1 == "OpStore") }
$1 == "OpCopyMemory" { check($3, 0) }
{ lines[++count] = $0 }

END { for (i = 1; i <= count; i++) printf "%s%s\n", i == first_function ? declared : "", lines[i] }
