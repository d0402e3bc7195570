//! The charts of `fixtures/charts/structure.txt`, whose first lines explain its form.

use std::collections::BTreeSet;

use helm_differential::{Helm, NoDocuments, Verdict, request};
use nyl_helm::{Chart, ErrorKind, Files, read_values};

use crate::probe::{case, files, stream_of};

/// Builds a chart from its part of that file.
pub fn chart(text: &str) -> Files {
    let text = text.replace("<BOM>", "\u{feff}").replace("<CR>", "\r");
    let entries = text
        .split("\n-- ")
        .skip(1)
        .map(|entry| entry.split_once('\n').unwrap_or((entry, "")));
    let mut files: Files = entries
        .map(|(path, text)| (path.into(), format!("{text}\n").into_bytes().into()))
        .collect();
    let folders = files.keys().filter_map(|path| {
        Some(
            path[..["templates/", "values.yaml", "Chart.yaml"]
                .iter()
                .find_map(|mark| path.find(mark))?]
                .to_string(),
        )
    });
    for folder in folders.collect::<BTreeSet<_>>() {
        let name = folder
            .trim_end_matches('/')
            .trim_end_matches(".tgz")
            .rsplit('/')
            .next()
            .filter(|name| !name.is_empty());
        let metadata = files
            .entry(format!("{folder}Chart.yaml"))
            .or_insert(b"+"[..].into());
        if let Some(added) = metadata.strip_prefix(b"+") {
            let start = format!(
                "apiVersion: v2\nname: {}\nversion: 1.0.0\n",
                name.unwrap_or("top")
            );
            *metadata = [start.as_bytes(), added].concat().into();
        }
    }
    while let Some(folder) = files
        .keys()
        .filter_map(|path| Some(path[..path.rfind(".tgz/")? + 4].to_string()))
        .max()
    {
        let inside: Vec<_> = files
            .extract_if(.., |path, _| path.starts_with(&folder))
            .collect();
        let packed = pack(
            inside
                .iter()
                .map(|(path, bytes)| (format!("any{}", &path[folder.len()..]), &**bytes)),
        );
        files.insert(folder, packed.into());
    }
    files
}

pub fn pack<'b>(files: impl Iterator<Item = (String, &'b [u8])>) -> Vec<u8> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::fast(),
    ));
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, path, bytes).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

/// Yields the name, the expected outcome and the files of each chart.
fn charts() -> impl Iterator<Item = (&'static str, &'static str, Files)> {
    include_str!("../../../../fixtures/charts/structure.txt")
        .split("\n\n== ")
        .skip(1)
        .map(|text| {
            let (name, outcome) = text.lines().next().unwrap().split_once(": ").unwrap();
            (name, outcome, chart(text))
        })
}

#[test]
fn the_engine_gives_what_is_recorded() {
    for (name, expected, mut files) in charts() {
        let given = read_values(
            "given.yaml",
            &files.remove("given.yaml").unwrap_or_default(),
        )
        .unwrap();
        match (
            Chart::load(&files).and_then(|chart| {
                chart.check_values(&given, &mut NoDocuments)?;
                chart.render(&request(&given))
            }),
            expected,
        ) {
            (Err(error), "fails") => assert_eq!(error.kind(), ErrorKind::Failed, "{name}"),
            (Err(error), "unsupported") => {
                assert_eq!(error.kind(), ErrorKind::Unsupported, "{name}")
            }
            (Err(error), _) => panic!("{name}: {error}"),
            (Ok(rendered), _) => assert!(
                stream_of(&rendered).contains(expected),
                "{name}:\n{}",
                stream_of(&rendered)
            ),
        }
    }
}

#[test]
#[ignore = "needs helm"]
fn helm_agrees() {
    let helm = Helm::find(None).unwrap();
    let verdicts = charts().map(|(name, _, files)| {
        (
            name,
            helm.judge(&case(tempfile::tempdir().unwrap().path(), &files))
                .unwrap(),
        )
    });
    assert_eq!(
        Vec::from_iter(verdicts.filter(|(_, verdict)| matches!(verdict, Verdict::Different(_)))),
        []
    );
}

#[test]
#[ignore = "needs helm"]
fn a_file_may_have_5_mib() {
    let helm = Helm::find(None).unwrap();
    let judge = |size| {
        helm.judge(&case(
            tempfile::tempdir().unwrap().path(),
            &files([("large", vec![0u8; size])]),
        ))
        .unwrap()
    };
    assert_eq!(
        [5 << 20, (5 << 20) + 1].map(judge),
        [Verdict::Same { ignored: 0 }, Verdict::BothFail]
    );
}

#[test]
#[ignore = "needs helm"]
fn the_runner_sees_a_difference() {
    let folder = tempfile::tempdir().unwrap();
    let kept = tempfile::tempdir().unwrap();
    let helm = Helm::find(Some(kept.path().into())).unwrap();
    let judge = |text: &str| {
        helm.judge(&case(folder.path(), &files([("templates/a.yaml", text)])))
            .unwrap()
    };
    assert_eq!(judge("a: {{ uuidv4 }}\nb: 1"), Verdict::Same { ignored: 1 });
    // Helm's output for the first chart is kept, so it stands for a Helm that disagrees.
    for number in 3..=40 {
        std::fs::copy(
            kept.path().join("case.2"),
            kept.path().join(format!("case.{number}")),
        )
        .unwrap();
    }
    for changed in [
        "a: {{ uuidv4 }}\nb: 2",
        "a: steady\nb: 1",
        "",
        "{{ fail \"no\" }}",
    ] {
        assert!(matches!(judge(changed), Verdict::Different(_)), "{changed}");
    }
}
