//! The folders of `src` are layers, and each uses only those below it.

use std::path::{Path, PathBuf};

/// From the top. Folders that stand side by side do not use each other.
const LAYERS: &[&[&str]] = &[
    &["cli"],
    &["open"],
    &["adk"],
    &["import", "mcp", "server"],
    &["inspector"],
    &["agent"],
    &["api"],
    &["client", "models"],
    &["wire", "engine"],
    &["service"],
    &["rules"],
    &["render"],
    &["dialect"],
    &["ledger"],
    &["backend"],
    &["format", "line"],
    &["system"],
    &["types"],
];

const FRAMEWORKS: [&str; 6] = ["adk", "anthropic", "claude", "langchain", "langgraph", "openai"];
/// These name no framework, not even in a comment.
const FRAMEWORK_FREE: [&str; 5] = ["agent", "engine", "render", "rules", "service"];

fn depth(folder: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&folder))
}

fn files(directory: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in directory.read_dir()? {
        let path = entry?.path();
        found.extend(if path.is_dir() { files(&path)? } else { vec![path] });
    }
    Ok(found)
}

/// What is wrong with a line of the module at `module`, whose first name is its folder.
fn fault(module: &[&str], line: &str) -> Option<String> {
    let code = line.split("//").next()?;
    if code.contains(&"super::".repeat(module.len())) {
        return Some("it leaves its folder by `super`".to_owned());
    }
    let words = line.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
    let named = words.into_iter().find(|word| FRAMEWORKS.iter().any(|name| word.starts_with(name)));
    if let Some(name) = named.filter(|_| FRAMEWORK_FREE.contains(&module[0])) {
        return Some(format!("it names the framework {name}, which only a dialect may"));
    }
    code.split("crate::").skip(1).find_map(|path| {
        let used = path.split(|c: char| !c.is_alphanumeric() && c != '_').next()?;
        match depth(used) {
            _ if module[0] == "cli" && used != "cli" => {
                Some("it goes past the public API".to_owned())
            }
            None => Some("it goes through the crate's root".to_owned()),
            below if used == module[0] || below > depth(module[0]) => None,
            Some(_) => Some(format!("{used} is not below {}", module[0])),
        }
    })
}

#[test]
fn no_layer_uses_one_above_it() -> std::io::Result<()> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut faults = Vec::new();
    for file in files(&source)? {
        let name = file.strip_prefix(&source).unwrap_or(&file).to_string_lossy().into_owned();
        if ["lib.rs", "main.rs"].contains(&name.as_str()) {
            continue;
        }
        let module =
            Vec::from_iter(name.trim_end_matches(".rs").split('/').filter(|part| *part != "mod"));
        assert!(depth(module[0]).is_some(), "{name} is in no layer");
        for (line, number) in std::fs::read_to_string(&file)?.lines().zip(1..) {
            faults.extend(fault(&module, line).map(|why| format!("{name}:{number}: {why}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

#[test]
fn each_way_of_reaching_up_is_noticed() {
    let module = ["rules", "log.rs"];
    for line in [
        "use crate::api::store::Store;",
        "use crate::{Error, Store};",
        "let store = crate::Store::open(path);",
        "use super::super::engine::Engine;",
        "use crate::dialect::adk;",
        "if event.content_type == OPENAI_ITEMS {",
    ] {
        assert!(fault(&module, line).is_some(), "{line}");
    }
    assert!(fault(&["cli", "serve.rs"], "use crate::engine::Engine;").is_some());
    assert!(fault(&["wire"], "use crate::engine::Engine;").is_some());
    assert_eq!(fault(&module, "use crate::types::error::Error; // crate::Store"), None);
}
