// What all of xrun's GCC plugins start with. The standard headers come first, since GCC's forbid some of their names.
#include <map>
#include <set>
#include <string>
#include <vector>

#include "gcc-plugin.h"

#include "plugin-version.h"
#include "tree.h"

#include "langhooks.h"
#include "stringpool.h"

// GCC loads only plugins that have this symbol.
int plugin_is_GPL_compatible;

// The value of -fplugin-arg-PLUGIN-KEY=VALUE, or "".
static std::string setting(const plugin_name_args *plugin, const std::string &key) {
    for (int i = 0; i < plugin->argc; i++)
        if (key == plugin->argv[i].key && plugin->argv[i].value) return plugin->argv[i].value;
    return "";
}

static bool is_built_for(const plugin_gcc_version *compiler) {
    return std::string(compiler->basever) == gcc_version.basever;
}
