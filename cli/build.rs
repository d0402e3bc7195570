//! Gives the program an identity that changes with any of its source, for the cache's keys, and chooses how it is linked.

use std::path::Path;

const SOURCES: [&str; 5] = [
    "../Cargo.lock",
    "../cache",
    "../compiler",
    "../runtime",
    "src",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut hasher = blake3::Hasher::new();
    for source in SOURCES
        .map(Path::new)
        .into_iter()
        .filter(|source| source.exists())
    {
        println!("cargo::rerun-if-changed={}", source.display());
        for entry in walkdir::WalkDir::new(source).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                hasher.update(entry.path().as_os_str().as_encoded_bytes());
                hasher.update(blake3::hash(&std::fs::read(entry.path())?).as_bytes());
            }
        }
    }
    println!("cargo::rustc-env=NYL_BUILD={}", hasher.finalize());

    // The loader would patch over 100,000 pointers at each start, which is a tenth of a small unchanged render.
    let target = std::env::var("TARGET")?;
    if target.ends_with("-linux-gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    Ok(())
}
