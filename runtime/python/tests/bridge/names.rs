//! Which names count as plugins, with Python and without.

use std::path::Path;
use std::sync::Arc;

use rolecall_engine::{ForeignPlugins, PluginSearch};
use rolecall_python::{Bridge, Options};

use crate::{Project, fixtures, without_python};

fn is_module(bridge: &Bridge, name: &str) -> bool {
    let search = PluginSearch {
        configured: &[],
        control: &Arc::default(),
        folders: &[Arc::<Path>::from(fixtures())],
        collections: &["shop.tools".into(), "kubernetes.core".into()],
        collection_roots: &[fixtures().join("collections")],
    };
    bridge.module(name, search).unwrap().is_some()
}

const PLAUSIBLE: [&str; 9] =
    ["probe", "greet", "plain", "apt", "ansible.builtin.git", "aws_s3", "k8s_drain", "kubernetes.core.helm", "a.b.c"];

#[test]
fn a_name_that_cannot_exist_is_refused_with_or_without_python() {
    for bridge in [Bridge::new(without_python()), Bridge::new(Options::default())] {
        for name in PLAUSIBLE {
            assert!(is_module(&bridge, name), "{name}");
        }
        for name in ["prob", "ansible.builtin.probe", "kubernetes.core.k8s_inf", "two.words", ""] {
            assert!(!is_module(&bridge, name), "{name}");
        }
    }
}

#[test]
fn python_is_not_started_for_plausible_names_or_native_filters() {
    let folder = tempfile::tempdir().unwrap();
    let (interpreter, trace) = (folder.path().join("python"), folder.path().join("started"));
    let script = format!("printf '#!/bin/sh\\ntouch {}\\n' > \"$0\"; chmod +x \"$0\"", trace.display());
    assert!(std::process::Command::new("sh").arg("-c").arg(script).arg(&interpreter).status().unwrap().success());
    let options = Options { interpreter: Some(interpreter), ..Options::default() };
    let bridge = Bridge::new(options.clone());
    assert!(PLAUSIBLE.iter().all(|name| is_module(&bridge, name)));
    let project = Project::with(options);
    project.passes("- debug: {msg: \"{{ 'a' | upper if true else 'a' | shout }}\"}\n- {probe: {}, when: false}");
    assert!(!trace.exists());
    project.fails("- probe: {}", &["'probe'"]);
    assert!(trace.exists());
}

#[test]
fn without_python_a_plugin_fails_and_names_the_full_image() {
    let project = Project::with(without_python());
    project.fails("- probe: {}", &["module 'probe'", "full image"]);
    project.fails("- debug: {msg: \"{{ 'a' | basename }}\"}", &["filter 'basename'", "full image"]);
    project.holds(&["'a/b' | dirname == 'a'"]);
    project.fails("- debug: {msg: \"{{ 'a' | shout }}\"}", &["filter 'shout'", "full image"]);
    project.fails("- debug: {msg: \"{{ lookup('peek', 'a') }}\"}", &["lookup 'peek'", "full image"]);
}

#[test]
fn a_collection_that_is_not_installed_is_named() {
    Project::new().fails("- no.such.module: {}", &["'no.such.module'", "not found"]);
}

#[test]
fn a_module_in_a_configured_library_counts_as_the_operators_own() {
    let bridge = Bridge::new(without_python());
    let search = PluginSearch {
        folders: &[],
        configured: &[("library", fixtures().join("library"))],
        control: &Arc::default(),
        collections: &[],
        collection_roots: &[],
    };
    assert!(bridge.own_module("probe", search).is_some() && bridge.own_module("copy", search).is_none());
}
