// The command that runs a case again. It needs the run folder, which only a page that was opened as a file can know.

function folderOfPage() {
  try {
    return location.protocol === "file:" ? decodeURIComponent(location.pathname).replace(/\/[^/]*$/, "") : "";
  } catch {
    return ""; // A path that is not UTF-8 cannot be shown.
  }
}

// A leading ~/ stays outside the quotes, so that the shell expands it.
function shellPath(path) {
  const [, home, rest] = path.match(/^(~\/|)(.*)$/s);
  if (/^[\w./+-]*$/.test(rest)) return path.startsWith("-") ? `./${path}` : path;
  return `${home}'${rest.replaceAll("'", "'\\''")}'`;
}

let typedFolder = "";

function reproduce(words) {
  const line = el("pre");
  const button = el("button", { type: "button", click: copy });

  function write() {
    line.textContent = visible(`xrun repro ${shellPath(folderOfPage() || typedFolder || ".")} ${words}`);
    button.textContent = "Copy";
  }

  async function copy() {
    getSelection().selectAllChildren(line);
    // A page that is served over plain HTTP has no navigator.clipboard.
    const copied = await navigator.clipboard?.writeText(line.textContent).then(() => true, () => false);
    if (copied || document.execCommand("copy")) button.textContent = "Copied";
  }

  function typed(event) {
    typedFolder = event.target.value.trim();
    write();
  }

  write();
  return section("Run it again",
    !folderOfPage() && [
      el("p", {}, "The command needs the run folder, which holds this page and ", el("code", {}, "results.json"),
        ". Download that folder. Then run the command inside it, or give its path here."),
      el("label", { class: "folder" }, "Run folder", el("input", { value: typedFolder, placeholder: ".", spellcheck: "false", input: typed })),
    ],
    el("div", { class: "command" }, line, button),
    el("p", { class: "quiet legend" }, "If the project is not where it was during the run, add ", el("code", {}, "--matrix"), " and the path of its matrix file."));
}
