// Gives optimisation flags to some functions only, as the attribute `optimize` does.
//   flags    the flags, with commas between them
//   chosen   the functions that get them, as the numbers from `listing`, with a comma before and after each
//   listing  a file to which each function outside the system's headers is added: number, file, line and name
#include "plugin.h"

#include "attribs.h"

static std::string flags, chosen, listing;

static void visit(void *data, void *) {
    tree function = static_cast<tree>(data);
    if (DECL_IN_SYSTEM_HEADER(function)) return;
    const char *name = lang_hooks.decl_printable_name(function, 1);
    std::string number = std::to_string(htab_hash_string(name));
    if (FILE *file = listing.empty() ? NULL : fopen(listing.c_str(), "a")) {
        fprintf(file, "%s\t%s\t%d\t%s\n", number.c_str(), DECL_SOURCE_FILE(function), DECL_SOURCE_LINE(function), name);
        fclose(file);
    }
    if (chosen.find("," + number + ",") == std::string::npos) return;
    tree text = build_string(flags.size() + 1, flags.c_str());
    TREE_TYPE(text) = build_array_type_nelts(char_type_node, flags.size() + 1);
    decl_attributes(&function, tree_cons(get_identifier("optimize"), build_tree_list(NULL_TREE, text), NULL_TREE), 0);
}

int plugin_init(plugin_name_args *plugin, plugin_gcc_version *compiler) {
    if (!is_built_for(compiler)) return 1;
    flags = setting(plugin, "flags"), chosen = setting(plugin, "chosen"), listing = setting(plugin, "listing");
    register_callback(plugin->base_name, PLUGIN_START_PARSE_FUNCTION, visit, NULL);
    return 0;
}
