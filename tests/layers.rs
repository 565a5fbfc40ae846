//! The folders of `src` are layers, and each uses only those below it.

use std::path::{Path, PathBuf};

/// From the top. Folders that stand side by side do not use each other.
const LAYERS: [&[&str]; 14] = [
    &["cli"],
    &["open"],
    &["adk", "server"],
    &["inspector"],
    &["api"],
    &["client", "summarizers"],
    &["wire", "engine"],
    &["service"],
    &["rules"],
    &["render"],
    &["ledger"],
    &["backend"],
    &["format"],
    &["types"],
];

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
        let module = Vec::from_iter(name.split('/').filter(|part| *part != "mod.rs"));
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
    ] {
        assert!(fault(&module, line).is_some(), "{line}");
    }
    assert!(fault(&["cli", "serve.rs"], "use crate::engine::Engine;").is_some());
    assert!(fault(&["wire"], "use crate::engine::Engine;").is_some());
    assert_eq!(fault(&module, "use crate::types::error::Error; // crate::Store"), None);
}
