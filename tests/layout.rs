//! A folder imports only folders below it. The order is that of the `mod` lines in each program's root.
#![cfg(test)]

use proc_macro2::{TokenStream, TokenTree};
use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

#[test]
fn the_daemon_imports_one_way() {
    assert_eq!(faults(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../daemon/src/lib.rs")), [""; 0]);
}

#[test]
fn ctl_imports_one_way() {
    assert_eq!(faults(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../ctl/src/main.rs")), [""; 0]);
}

#[test]
fn every_way_to_break_the_order_is_found() {
    let faults_with = |file: &str, text: &str| {
        let src = tempfile::tempdir().unwrap();
        let sound = [("lib.rs", "pub mod top; mod mid; mod low;"), ("top/mod.rs", ""), ("mid/mod.rs", "")];
        for (file, text) in sound.into_iter().chain([("low/mod.rs", ""), (file, text)]) {
            let path = src.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        faults(&src.path().join("lib.rs"))
    };
    for text in [
        "use crate::top;",
        "use crate::{low::{A, B}, top::C};",
        "use crate::{{top::C}};",
        "use super::super::top::C;",
        "use super::{A, super::top::C};",
        "use self::super::super::{top};",
        "fn f() { log!(\"{}\", g::<crate::top::C>()) }",
        "mod tests { use super::super::super::top::C; }",
    ] {
        assert_eq!(faults_with("mid/a.rs", text), ["mid/a.rs imports top, which is not below mid"], "{text}");
    }
    for (file, text) in [
        ("mid/mod.rs", "use super::top::C;"),
        ("mid/a.rs", "use crate::*;"),
        ("mid/a.rs", "use crate::Reexported;"),
        ("loose.rs", ""),
        ("unlisted/mod.rs", ""),
    ] {
        assert_eq!(faults_with(file, text).len(), 1, "{file}: {text}");
    }
    for text in [
        "use crate::{low::top, mid::{top, B}};",
        "use super::top; pub(crate) struct A; pub(super) struct B;",
        "mod tests { use super::super::top; }",
        "/// See [`crate::top`].\nconst A: &str = \"crate::top\"; // crate::top",
    ] {
        assert_eq!(faults_with("mid/a.rs", text), [""; 0], "{text}");
    }
}

fn faults(root: &Path) -> Vec<String> {
    let src = root.parent().unwrap();
    let order: Vec<_> = read(root).windows(2).filter(|pair| is(&pair[0], "mod")).map(|p| p[1].to_string()).collect();
    let mut faults = Vec::new();
    for path in sources(src) {
        let file = path.strip_prefix(src).unwrap().to_str().unwrap();
        let module: Vec<_> = file.trim_end_matches(".rs").trim_end_matches("/mod").split('/').map(Into::into).collect();
        let Some(rank) = order.iter().position(|folder| file.starts_with(&format!("{folder}/"))) else {
            if !["lib.rs", "main.rs"].contains(&file) {
                faults.push(format!("{file} is in no folder that {} lists", root.display()));
            }
            continue;
        };
        let mut reached = BTreeSet::new();
        find_paths(&read(&path), &module, &mut reached);
        for other in reached.iter().filter(|other| !order[rank..].contains(other)) {
            faults.push(format!("{file} imports {other}, which is not below {}", order[rank]));
        }
    }
    faults
}

/// Adds to `reached` what each `crate::`, `super::` and `self::` path in `module` goes through at the crate's root.
fn find_paths(tokens: &[TokenTree], module: &[String], reached: &mut BTreeSet<String>) {
    for at in 0..tokens.len() {
        match (&tokens[..at], &tokens[at..]) {
            ([.., word, name], [TokenTree::Group(body), ..]) if is(word, "mod") => {
                find_paths(&list(body.stream()), &[module, &[name.to_string()]].concat(), reached);
            }
            // The rest of a path, which has been followed from its start.
            ([.., one, two], _) if is(one, ":") && is(two, ":") => {}
            (_, [TokenTree::Group(group), ..]) => find_paths(&list(group.stream()), module, reached),
            (_, path @ [first, ..]) if ["crate", "super", "self"].iter().any(|word| is(first, word)) => {
                follow(path, module, reached);
            }
            _ => {}
        }
    }
}

fn follow(path: &[TokenTree], module: &[String], reached: &mut BTreeSet<String>) {
    match path {
        [TokenTree::Group(group), ..] => {
            list(group.stream()).split(|token| is(token, ",")).for_each(|path| follow(path, module, reached));
        }
        [step, one, two, rest @ ..] if is(one, ":") && is(two, ":") => match step.to_string().as_str() {
            "crate" => follow(rest, &[], reached),
            "super" => follow(rest, &module[..module.len() - 1], reached),
            "self" => follow(rest, module, reached),
            name => follow(rest, &[module, &[name.into()]].concat(), reached),
        },
        [last, ..] => drop(reached.insert(module.first().cloned().unwrap_or(last.to_string()))),
        [] => {}
    }
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => path.extension().filter(|end| *end == "rs").map(|_| path.into()).into_iter().collect(),
    }
}

fn read(path: &Path) -> Vec<TokenTree> {
    list(fs::read_to_string(path).unwrap().parse().unwrap())
}

fn list(stream: TokenStream) -> Vec<TokenTree> {
    stream.into_iter().collect()
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}
