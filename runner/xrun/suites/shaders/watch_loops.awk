# Changes a shader so that it tells whether the driver has cut its loops short.
#
# lavapipe gives all the loops of an invocation a fixed number of turns together. After those, each loop silently ends
# at the end of its turn, so an endless loop can even give the right answer. This adds an entry point that calls the
# shader's own, and then runs one more loop. That loop's number of turns is read from word 0 of a buffer in set 1, so
# that no optimiser removes it. If it ends early, it sets word 1.
#
# Variables: `entry` is the name of the entry point, and `listed` is 1 if entry points list their buffers (SPIR-V 1.4).

was_in_string { print; next }

$1 != "OpCapability" && $1 !~ /^;/ && !extended++ { print "OpExtension \"SPV_KHR_storage_buffer_storage_class\"" }
is_entry { own = $3; $3 = "%watcher"; if (listed) $0 = $0 " %watch" }
$1 ~ /^OpExecutionMode/ && $2 == own { $2 = "%watcher" }
$3 ~ /^OpType/ && !decorated++ {
    say("OpDecorate %words Block; OpMemberDecorate %words 0 Offset 0; OpMemberDecorate %words 1 Offset 4")
    say("OpDecorate %watch DescriptorSet 1; OpDecorate %watch Binding 0")
}
$3 == "OpTypeBool" { bool = $1 }
$3 == "OpTypeInt" && $4 == 32 && $5 == 0 { word = $1 }
$3 == "OpFunction" && !declared++ {
    if (!bool) say((bool = "%bool") " = OpTypeBool")
    if (!word) say((word = "%word") " = OpTypeInt 32 0")
    say("%zero = OpConstant " word " 0; %one = OpConstant " word " 1; %words = OpTypeStruct " word " " word)
    say("%to_words = OpTypePointer StorageBuffer %words; %to_word = OpTypePointer StorageBuffer " word)
    say("%watch = OpVariable %to_words StorageBuffer")
}
$3 == "OpFunction" && $1 == own { void = $4; signature = $6 }
{ print }

END {
    say("%watcher = OpFunction " void " None " signature "; %start = OpLabel; %nothing = OpFunctionCall " void " " own)
    say("%first = OpAccessChain %to_word %watch %zero; %wanted = OpLoad " word " %first; OpBranch %head")
    say("%head = OpLabel; %turns = OpPhi " word " %zero %start %more %again; %goes_on = OpULessThan " bool " %turns %wanted")
    say("OpLoopMerge %after %again None; OpBranchConditional %goes_on %again %after")
    say("%again = OpLabel; %more = OpIAdd " word " %turns %one; OpBranch %head")
    say("%after = OpLabel; %is_cut = OpINotEqual " bool " %turns %wanted")
    say("OpSelectionMerge %end None; OpBranchConditional %is_cut %cut %end")
    say("%cut = OpLabel; %second = OpAccessChain %to_word %watch %one; OpStore %second %one; OpBranch %end")
    say("%end = OpLabel; OpReturn; OpFunctionEnd")
}
