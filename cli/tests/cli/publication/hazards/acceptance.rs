//! `[[accept]]` and `--accept`.

use super::*;

#[test]
fn the_entry_that_a_refusal_prints_accepts_that_hazard_and_renders_nothing_again() {
    let site = Site::with_db(&claim(""));
    site.remove(DB).commit("Remove");
    let refusal = site.refuses("NYL-HAZARD-DATA").stderr;
    let entry = &refusal[refusal.find("[[accept]]").unwrap()..];
    let entry = &entry[..entry.find("\n\n").unwrap()];

    site.write("nyl.toml", entry.replace("\"dev\"", "\"production\""))
        .commit("Accept elsewhere");
    site.refuses("NYL-HAZARD-DATA");
    site.write("nyl.toml", entry.replace("db/data", "db/other"))
        .commit("Accept another");
    site.refuses("NYL-HAZARD-DATA");

    site.write("nyl.toml", entry).commit("Accept");
    site.diff(&[])
        .succeeds()
        .says("Hazards, all accepted")
        .says("accepted: say why");
    site.write("nyl.toml", entry.replace("db/data", "*"))
        .commit("Accept more");
    site.publish(&["-v"])
        .succeeds()
        .says("reused target tree dev")
        .never_says("NYL-ACCEPT-UNUSED");
    assert!(!site.branch().contains_key(DB_APPLICATION));

    site.publish(&[])
        .succeeds()
        .says("warning[NYL-ACCEPT-UNUSED]");
    site.nyl(&["validate", "--strict", "--no-validate"])
        .succeeds();
}

#[test]
fn a_flag_accepts_for_one_run() {
    let site = Site::with_db(&claim(""));
    site.write(DB, "").commit("Empty");
    site.publish(&["--accept", "NYL-HAZARD-DTA"])
        .exits(2)
        .says("did you mean `NYL-HAZARD-DATA`");
    site.publish(&["--accept", "NYL-HAZARD-DATA"])
        .fails("NYL-HAZARD-REMOVAL");
    let both = [
        "--accept",
        "NYL-HAZARD-DATA",
        "--accept",
        "NYL-HAZARD-REMOVAL=Application/*/db",
    ];
    site.publish(&both)
        .succeeds()
        .says("the Application argocd/db is removed");
}

#[test]
fn an_entry_silences_a_known_warning_and_is_reported_once_it_matches_nothing() {
    let site = Site::new();
    let strict = || site.nyl(&["validate", "--strict", "--no-validate"]);
    site.write("apps/notes.yaml", config_map("c", "a: b"));
    strict().exits(1).says("NYL-UNCLAIMED");
    let entry = "[[accept]]\ncode = 'NYL-UNCLAIMED'\nsubject = 'apps/*.yaml'\nreason = 'notes'\n";
    site.write("nyl.toml", entry);
    strict().succeeds().never_says("warning");
    site.remove("apps/notes.yaml");
    strict().exits(1).says("NYL-ACCEPT-UNUSED");
    for (old, new, said) in [
        ("'notes'", "' '", "reason is blank"),
        ("UNCLAIMED", "UNCLAMED", "did you mean"),
        ("*", "[", "glob"),
    ] {
        site.write("nyl.toml", entry.replace(old, new));
        strict().fails("NYL-SETTINGS").says(said);
    }
}
