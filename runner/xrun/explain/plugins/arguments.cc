// Makes GCC evaluate the arguments of every call from left to right. On x86 it otherwise starts with the last.
#include "plugin.h"

#include "cp/cp-tree.h"

// In C, f(a, b) becomes (a, b, f(a, b)), where a and b are saved expressions, which are evaluated only once.
static void save_in_order(tree *call) {
    tree whole = *call;
    for (int i = call_expr_nargs(*call) - 1; i >= 0; i--) {
        tree &argument = CALL_EXPR_ARG(*call, i);
        if (TREE_CONSTANT(argument) || TREE_CODE(argument) == SAVE_EXPR) continue;
        argument = build1(SAVE_EXPR, TREE_TYPE(argument), argument);
        TREE_SIDE_EFFECTS(argument) = 1;
        whole = build2(COMPOUND_EXPR, TREE_TYPE(whole), argument, whole);
    }
    *call = whole;
}

static tree collect_calls(tree *node, int *, void *calls) {
    if (TREE_CODE(*node) == CALL_EXPR || TREE_CODE(*node) == AGGR_INIT_EXPR)
        static_cast<std::vector<tree *> *>(calls)->push_back(node);
    // The walk does not enter a variable's initial value by itself.
    if (TREE_CODE(*node) == DECL_EXPR && VAR_P(DECL_EXPR_DECL(*node)))
        walk_tree_without_duplicates(&DECL_INITIAL(DECL_EXPR_DECL(*node)), collect_calls, calls);
    return NULL_TREE;
}

static bool has_argument_with_effects(tree call) {
    for (int i = 0; i < call_expr_nargs(call); i++)
        if (TREE_SIDE_EFFECTS(CALL_EXPR_ARG(call, i))) return true;
    return false;
}

static void order_calls(void *function, void *) {
    std::vector<tree *> calls;
    walk_tree_without_duplicates(&DECL_SAVED_TREE(static_cast<tree>(function)), collect_calls, &calls);
    // An inner call is changed before the call that has it as an argument.
    for (auto each = calls.rbegin(); each != calls.rend(); ++each) {
        tree call = **each;
        if (lang_GNU_CXX()) {
            if (!CALL_EXPR_REVERSE_ARGS(call)) CALL_EXPR_ORDERED_ARGS(call) = 1;
        } else if (TREE_CODE(call) == CALL_EXPR && CALL_EXPR_FN(call) && has_argument_with_effects(call)) {
            save_in_order(*each);
        }
    }
}

int plugin_init(plugin_name_args *plugin, plugin_gcc_version *compiler) {
    if (!is_built_for(compiler)) return 1;
    register_callback(plugin->base_name, PLUGIN_PRE_GENERICIZE, order_calls, NULL);
    return 0;
}
