// Passes the values that the project's own code computes through trace/runtime.c, which notes them and may replace
// them. A *site* is one place that yields a value. Sites must be the same on every architecture, so only what the
// source spells out counts: variables, stores, computed arguments, results and branches. Temporaries do not.
//   root   the folder of the project's sources
//   store  the folder that holds the workspaces, which have copies of those sources
//   mode   `watch` leaves every value in place, which disturbs the optimiser less
#include "plugin.h"

#include "basic-block.h"
#include "context.h"
#include "function.h"
#include "gimple.h"
#include "tree-pass.h"

#include "attribs.h"
#include "builtins.h"
#include "cgraph.h"
#include "gimple-iterator.h"
#include "tree-cfg.h"

static std::string root, store;
static bool only_watches;

static bool remove_prefix(std::string &text, const std::string &prefix) {
    if (text.compare(0, prefix.size(), prefix) != 0) return false;
    text.erase(0, prefix.size());
    return true;
}

// A file's name within the project, which is the same in every cell. It is empty for other files.
static const std::string &project_file(const char *file) {
    static std::map<std::string, std::string> known;
    auto found = known.find(file);
    if (found != known.end()) return found->second;
    char *real = lrealpath(file);
    std::string name = real;
    free(real);
    if (remove_prefix(name, store + "/")) {
        name.erase(0, name.find('/') + 1);
        if (!remove_prefix(name, "source/") && name.compare(0, 6, "build/") != 0) name.clear();
    } else if (!remove_prefix(name, root + "/")) {
        name.clear();
    }
    return known[file] = name;
}

static bool is_test_framework(std::string function) {
    return remove_prefix(function, "testing::") || remove_prefix(function, "Catch::") ||
           remove_prefix(function, "doctest::");
}

static bool is_temporary(tree value) {
    return TREE_CODE(value) == SSA_NAME || (VAR_P(value) && DECL_ARTIFICIAL(value));
}

static bool is_intrinsic(tree callee) {
    return callee && (fndecl_built_in_p(callee, BUILT_IN_MD) ||
                      (DECL_IN_SYSTEM_HEADER(callee) && lookup_attribute("artificial", DECL_ATTRIBUTES(callee))));
}

// The variable or the member that is assigned, if it has a name in the source.
static std::string name_of(tree place) {
    if (TREE_CODE(place) == COMPONENT_REF) place = TREE_OPERAND(place, 1);
    return DECL_P(place) && DECL_NAME(place) && !DECL_ARTIFICIAL(place) ? IDENTIFIER_POINTER(DECL_NAME(place)) : "";
}

// A function of the runtime. The optimiser is told that it touches no memory, so that it still moves loads and stores.
static tree runtime_function(const char *name, tree type) {
    tree signature = build_function_type_list(type, long_long_unsigned_type_node, const_ptr_type_node, type, NULL_TREE);
    tree function = build_fn_decl(name, signature);
    DECL_IS_NOVOPS(function) = 1;
    DECL_ATTRIBUTES(function) = tree_cons(get_identifier("leaf"), NULL_TREE, NULL_TREE);
    return function;
}

static tree note_integer, note_float, note_double;
static ggc_root_tab kept_from_the_collector[] = {
    {&note_integer, 1, sizeof(tree), &gt_ggc_mx_tree_node, &gt_pch_nx_tree_node},
    {&note_float, 1, sizeof(tree), &gt_ggc_mx_tree_node, &gt_pch_nx_tree_node},
    {&note_double, 1, sizeof(tree), &gt_ggc_mx_tree_node, &gt_pch_nx_tree_node},
    LAST_GGC_ROOT_TAB,
};

class Tracer {
  public:
    Tracer(function *traced, const std::string &name) : function_name(name) {
        basic_block block;
        FOR_EACH_BB_FN(block, traced)
        for (auto at = gsi_start_bb(block); !gsi_end_p(at); gsi_next(&at)) statements.push_back(gsi_stmt(at));
    }

    void run() {
        survey();
        for (gimple *each : statements) {
            statement = each, place = expand_location(gimple_location(each)), code = NULL;
            if (!place.file || place.sysp || project_file(place.file).empty() || gimple_clobber_p(each)) continue;
            if (gassign *assignment = dyn_cast<gassign *>(each)) trace_assignment(assignment);
            if (gcall *call = dyn_cast<gcall *>(each)) trace_call(call);
            if (gcond *branch = dyn_cast<gcond *>(each)) trace_branch(branch);
            if (gswitch *choice = dyn_cast<gswitch *>(each)) trace_switch(choice);
            if (gimple_code(each) == GIMPLE_ASM) note_reached("intrinsic");
        }
        gsi_commit_edge_inserts();
    }

  private:
    std::string function_name;
    std::vector<gimple *> statements;
    std::set<tree> returned, addresses, products;
    std::map<std::string, int> times_seen;
    gimple *statement;
    expanded_location place;
    gimple_seq code; // what has been written for the current statement, and is not yet inserted

    // Addresses differ in every cell. A product that has another use can no longer be fused into a sum.
    void survey() {
        for (size_t known = -1; known != addresses.size();) {
            known = addresses.size();
            for (gimple *each : statements) {
                if (greturn *exit = dyn_cast<greturn *>(each)) returned.insert(gimple_return_retval(exit));
                if (!is_gimple_assign(each)) continue;
                tree result = gimple_assign_lhs(each), first = gimple_assign_rhs1(each);
                tree_code operation = gimple_assign_rhs_code(each);
                if (operation == MULT_EXPR && FLOAT_TYPE_P(TREE_TYPE(result)) && optimize) products.insert(result);
                bool is_cast = CONVERT_EXPR_CODE_P(operation) && POINTER_TYPE_P(TREE_TYPE(first));
                if (is_cast || addresses.count(first) || addresses.count(gimple_assign_rhs2(each)))
                    addresses.insert(result);
            }
        }
    }

    bool is_product(tree value) { return is_temporary(value) && products.count(value); }

    tree add(tree type, tree_code operation, tree first, tree second = NULL_TREE, tree third = NULL_TREE) {
        tree result = create_tmp_reg(type);
        gimple_seq_add_stmt(&code, gimple_build_assign(result, operation, first, second, third));
        return result;
    }

    tree converted(tree type, tree value) {
        return useless_type_conversion_p(type, TREE_TYPE(value)) ? value : add(type, NOP_EXPR, value);
    }

    tree bits_of(tree number) {
        tree result = create_tmp_reg(long_long_unsigned_type_node);
        tree view = build1(VIEW_CONVERT_EXPR, long_long_unsigned_type_node, number);
        gimple_seq_add_stmt(&code, gimple_build_assign(result, view));
        return result;
    }

    // Writes a call of the runtime. records.py reads the description; `detail` tells apart the sites of one place.
    tree noted(tree function, tree value, const std::string &kind, const std::string &type, const std::string &name,
               int detail) {
        std::string where = project_file(place.file) + "\t" + std::to_string(place.line) + "\t" + kind;
        std::string identity = where + (function == note_integer ? " integer " : " float ") + std::to_string(detail);
        // A call's column depends on how the architecture returns its result, so the callee stands in for it.
        identity += " " + (kind == "argument" ? name : std::to_string(place.column));
        if (kind != "argument") identity += " " + std::to_string(times_seen[identity]++);
        unsigned long long key = 0xcbf29ce484222325; // FNV-1a
        for (unsigned char each : identity) key = (key ^ each) * 0x100000001b3;
        std::string description = where + "\t" + type + "\t" + name + "\t" + function_name;
        tree text = build_string_literal(description.size() + 1, description.c_str());
        gcall *call = gimple_build_call(function, 3, build_int_cstu(long_long_unsigned_type_node, key), text, value);
        gimple_call_set_lhs(call, create_tmp_reg(TREE_TYPE(TREE_TYPE(function))));
        gimple_seq_add_stmt(&code, call);
        return gimple_call_lhs(call);
    }

    // Writes the code that notes a value, and returns the value to go on with.
    tree traced(tree value, const std::string &kind, const std::string &name = "", int detail = 0) {
        tree type = TYPE_MAIN_VARIANT(TREE_TYPE(value)), result = value;
        if (addresses.count(value) || is_product(value)) return value;
        if (TREE_CODE(type) == COMPLEX_TYPE && !CONSTANT_CLASS_P(value)) {
            tree parts[2];
            for (int i = 0; i < 2; i++) {
                tree part = create_tmp_reg(TREE_TYPE(type));
                tree taken = build1(i ? IMAGPART_EXPR : REALPART_EXPR, TREE_TYPE(type), value);
                gimple_seq_add_stmt(&code, gimple_build_assign(part, taken));
                parts[i] = traced(part, kind, name, detail);
            }
            result = add(type, COMPLEX_EXPR, parts[0], parts[1]);
        } else if (INTEGRAL_TYPE_P(type) && TYPE_PRECISION(type) <= 64) {
            // A plain char counts as its byte. Its sign then first shows where the code makes a number of it.
            tree own = type == char_type_node ? converted(unsigned_char_type_node, value) : value;
            std::string short_name = (TYPE_UNSIGNED(TREE_TYPE(own)) ? "u" : "i") + std::to_string(TYPE_PRECISION(type));
            tree wide = converted(long_long_integer_type_node, own);
            result = converted(type, noted(note_integer, wide, kind, short_name, name, detail));
        } else if (type == float_type_node) {
            result = noted(note_float, value, kind, "f32", name, detail);
        } else if (SCALAR_FLOAT_TYPE_P(type) && !DECIMAL_FLOAT_TYPE_P(type)) {
            result = traced_as_double(value, kind, name, detail);
        }
        // A constant may be an instruction's immediate operand, or a size.
        return only_watches || CONSTANT_CLASS_P(value) ? value : result;
    }

    // A long double keeps its further bits, unless the runtime replaces it.
    tree traced_as_double(tree value, const std::string &kind, const std::string &name, int detail) {
        tree type = TYPE_MAIN_VARIANT(TREE_TYPE(value)), before = add(double_type_node, NOP_EXPR, value);
        tree after = noted(note_double, before, kind, TYPE_PRECISION(type) <= 32 ? "f32" : "f64", name, detail);
        if (TYPE_PRECISION(type) <= 64) return converted(type, after);
        tree is_replaced = add(boolean_type_node, NE_EXPR, bits_of(before), bits_of(after));
        return add(type, COND_EXPR, is_replaced, converted(type, after), value);
    }

    void insert_before() {
        gimple_stmt_iterator at = gsi_for_stmt(statement);
        gimple_seq_set_location(code, gimple_location(statement));
        gsi_insert_seq_before(&at, code, GSI_SAME_STMT);
        code = NULL;
    }

    void insert_after() {
        gimple_stmt_iterator at = gsi_for_stmt(statement);
        gimple_seq_set_location(code, gimple_location(statement));
        if (!stmt_ends_bb_p(statement)) gsi_insert_seq_after(&at, code, GSI_SAME_STMT);
        else if (edge onwards = find_fallthru_edge(gimple_bb(statement)->succs)) gsi_insert_seq_on_edge(onwards, code);
        code = NULL;
    }

    void note_reached(const char *kind) {
        noted(note_integer, build_zero_cst(long_long_integer_type_node), kind, "", "", 0);
        insert_before();
    }

    void trace_variable(tree variable) {
        bool is_result = returned.count(variable);
        if (!is_gimple_reg(variable) || TREE_CODE(variable) == SSA_NAME || (is_temporary(variable) && !is_result))
            return;
        bool is_assignment = is_gimple_assign(statement);
        tree_code operation = is_assignment ? gimple_assign_rhs_code(statement) : CALL_EXPR;
        if (operation == MULT_EXPR && products.count(variable)) return;
        bool is_constant = is_assignment && gimple_assign_single_p(statement) &&
                           CONSTANT_CLASS_P(gimple_assign_rhs1(statement));
        tree result = traced(variable, is_temporary(variable) ? "result" : "value", name_of(variable));
        if (result != variable && !is_constant) gimple_seq_add_stmt(&code, gimple_build_assign(variable, result));
        insert_after();
    }

    void trace_assignment(gassign *assignment) {
        tree target = gimple_assign_lhs(assignment), value = gimple_assign_rhs1(assignment);
        if (is_gimple_reg(target)) return trace_variable(target);
        // The records that Fortran's compiler makes, such as array descriptors, are named and artificial.
        tree whole = target;
        while (handled_component_p(whole)) whole = TREE_OPERAND(whole, 0);
        if (lang_GNU_Fortran() && whole != target && VAR_P(whole) && DECL_ARTIFICIAL(whole) && DECL_NAME(whole)) return;
        if (!gimple_assign_single_p(assignment) || !is_gimple_val(value)) return;
        gimple_assign_set_rhs1(assignment, traced(value, "value", name_of(target)));
        insert_before();
    }

    void trace_call(gcall *call) {
        if (gimple_call_internal_p(call) || (gimple_call_flags(call) & ECF_RETURNS_TWICE)) return;
        tree callee = gimple_call_fndecl(call);
        std::string name = callee ? lang_hooks.decl_printable_name(callee, 0) : "";
        for (unsigned i = 0; i < gimple_call_num_args(call) && !is_intrinsic(callee); i++) {
            tree argument = gimple_call_arg(call, i);
            // A variable was noted when it was set. It counts again, and so does a constant, where it may be printed.
            bool counts = is_temporary(argument) || stdarg_p(gimple_call_fntype(call));
            if (counts && is_gimple_val(argument)) gimple_call_set_arg(call, i, traced(argument, "argument", name, i));
        }
        note_reached(is_intrinsic(callee) ? "intrinsic" : "call");
        if (tree target = gimple_call_lhs(call)) trace_variable(target);
    }

    void trace_branch(gcond *branch) {
        tree left = gimple_cond_lhs(branch), right = gimple_cond_rhs(branch);
        if (VECTOR_TYPE_P(TREE_TYPE(left)) || addresses.count(left) || addresses.count(right)) return;
        tree holds = add(boolean_type_node, gimple_cond_code(branch), left, right);
        tree result = traced(holds, "branch", "", gimple_cond_code(branch));
        if (!only_watches) gimple_cond_set_condition(branch, NE_EXPR, result, boolean_false_node);
        insert_before();
    }

    void trace_switch(gswitch *choice) {
        gimple_switch_set_index(choice, traced(gimple_switch_index(choice), "switch"));
        insert_before();
    }
};

static const pass_data description = {GIMPLE_PASS, "xrun-trace", OPTGROUP_NONE, TV_NONE, PROP_cfg, 0, 0, 0, 0};

struct TracePass : gimple_opt_pass {
    TracePass() : gimple_opt_pass(description, g) {}

    unsigned execute(function *traced) override {
        std::string name = lang_hooks.decl_printable_name(traced->decl, 1);
        if (is_test_framework(name) || lookup_attribute("naked", DECL_ATTRIBUTES(traced->decl))) return 0;
        if (!note_integer) {
            note_integer = runtime_function("xrun_note_integer", long_long_integer_type_node);
            note_float = runtime_function("xrun_note_float", float_type_node);
            note_double = runtime_function("xrun_note_double", double_type_node);
        }
        Tracer(traced, name).run();
        cgraph_edge::rebuild_edges();
        return 0;
    }
};

int plugin_init(plugin_name_args *plugin, plugin_gcc_version *compiler) {
    if (!is_built_for(compiler)) return 1;
    root = setting(plugin, "root"), store = setting(plugin, "store"), only_watches = setting(plugin, "mode") == "watch";
    // At this point OpenMP's regions have become functions, and nothing has been optimised yet.
    register_pass_info position = {new TracePass, "ssa", 1, PASS_POS_INSERT_BEFORE};
    register_callback(plugin->base_name, PLUGIN_PASS_MANAGER_SETUP, NULL, &position);
    register_callback(plugin->base_name, PLUGIN_REGISTER_GGC_ROOTS, NULL, kept_from_the_collector);
    return 0;
}
