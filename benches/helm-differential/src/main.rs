//! Compares the built-in engine with the `helm` program on a folder of charts, and prints a report.

#![allow(
    clippy::print_stdout,
    reason = "the report is what this program is for"
)]

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use clap::Parser;
use helm_differential::usage::{self, Tally};
use helm_differential::{Case, Helm, Verdict};

/// Compares the built-in engine with the `helm` program on every chart below a folder, with default
/// values and with each `ci/*values.yaml`. Only fields that differ between two runs of Helm itself
/// are ignored.
#[derive(Parser)]
struct Arguments {
    /// A folder with chart folders and chart archives at any depth
    folder: PathBuf,
    /// Keep Helm's output in this folder, and reuse what is there
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    /// Only the cases whose name contains this
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
    /// Check instead that each case keeps its generated values over its own output and over Helm's
    #[arg(long)]
    generated: bool,
    /// Check instead that reusing parsed manifests changes nothing, after a change to each value in turn
    #[arg(long)]
    reuse: bool,
    /// Check instead the values that are reported as unused, a planted misspelling, and the blame of a field
    #[arg(long, conflicts_with = "keep")]
    values: bool,
}

fn main() -> Result<ExitCode> {
    let Arguments {
        folder,
        keep,
        only,
        generated,
        reuse,
        values,
    } = Arguments::parse();
    let mut cases = cases(&folder)?;
    cases.retain(|case| case.name.contains(&only));
    ensure!(
        !cases.is_empty(),
        "no chart was found below {}",
        folder.display()
    );
    if reuse {
        return report_reuse(&cases);
    }
    let helm = Helm::find(keep)?;
    if values {
        return Ok(report_usage(&helm, &cases));
    }
    if generated {
        return Ok(report_keeping(&helm, &cases));
    }
    let mut same = 0;
    let mut unsteady = 0;
    let mut both_fail = 0;
    let mut unsupported = 0;
    let mut different = 0;
    for case in &cases {
        match helm
            .judge(case)
            .unwrap_or_else(|error| Verdict::Different(format!("not compared: {error:#}")))
        {
            Verdict::Same { ignored: 0 } => same += 1,
            Verdict::Same { .. } => unsteady += 1,
            Verdict::BothFail => both_fail += 1,
            Verdict::Unsupported(reason) => {
                unsupported += 1;
                println!("FALLBACK  {}: {reason}", case.name);
            }
            Verdict::Different(reason) => {
                different += 1;
                println!("DIFFERENT {}: {reason}", case.name);
            }
        }
    }
    println!(
        "{} charts, {} renders",
        cases.iter().filter(|case| case.values.is_none()).count(),
        cases.len()
    );
    println!(
        "{same} the same, {unsteady} the same but for random fields, {both_fail} fail in both"
    );
    println!("{unsupported} fall back, {different} differ");
    Ok(if unsupported + different == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn report_reuse(cases: &[Case]) -> Result<ExitCode> {
    let mut compared = 0;
    let mut different = 0;
    for case in cases.iter().filter(|case| case.values.is_none()) {
        let found = helm_differential::reuse::judge(case)?;
        compared += found.compared;
        different += found.faults.len();
        for values in found.faults {
            println!("DIFFERENT {} with {values}", case.name);
        }
    }
    println!("{compared} renders, {different} differ");
    ensure!(compared > 0, "nothing was compared");
    Ok(ExitCode::from(u8::from(different > 0)))
}

fn report_usage(helm: &Helm, cases: &[Case]) -> ExitCode {
    let state = Mutex::new((cases.iter().enumerate(), Tally::default()));
    let lock = || state.lock().unwrap_or_else(PoisonError::into_inner);
    let next = || lock().0.next();
    let work = || {
        while let Some((number, case)) = next() {
            // A field is sampled in the last case of each chart.
            let is_last = cases
                .get(number + 1)
                .is_none_or(|it| it.chart != case.chart);
            let found = usage::judge(helm, case, is_last).unwrap_or_else(|error| Tally {
                faults: vec![format!("{}: {error:#}", case.name)],
                ..Tally::default()
            });
            let total = &mut lock().1;
            for (outcome, count) in found.counts {
                *total.counts.entry(outcome).or_default() += count;
            }
            for remark in found.remarks {
                println!("      {remark}");
            }
            for fault in found.faults {
                println!("WRONG {fault}");
                total.faults.push(fault);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let total = &lock().1;
    for (outcome, count) in &total.counts {
        println!("{count} {outcome}");
    }
    println!("{} wrong", total.faults.len());
    ExitCode::from(u8::from(!total.faults.is_empty()))
}

fn report_keeping(helm: &Helm, cases: &[Case]) -> ExitCode {
    let mut generating = 0;
    let mut faulty = 0;
    for case in cases {
        let judged = helm.judge_keeping(case);
        let Some(faults) = judged.unwrap_or_else(|error| Some(vec![format!("{error:#}")])) else {
            continue;
        };
        generating += 1;
        faulty += usize::from(!faults.is_empty());
        for fault in faults {
            println!("NOT KEPT {}: {fault}", case.name);
        }
    }
    println!(
        "{} renders, {generating} generate values, {faulty} do not keep them",
        cases.len()
    );
    if faulty == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Finds each chart below a folder, as one case with its default values and one for each
/// `ci/*values.yaml`.
fn cases(folder: &Path) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    let mut walk = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter();
    while let Some(entry) = walk.next().transpose()? {
        let chart = entry.path();
        if entry.file_type().is_dir() && chart.join("Chart.yaml").exists() {
            walk.skip_current_dir();
        } else if chart.extension().is_none_or(|extension| extension != "tgz") {
            continue;
        }
        let name = chart.strip_prefix(folder)?.display();
        cases.push(Case {
            name: format!("{name}@default"),
            chart: chart.into(),
            values: None,
        });
        for values in walkdir::WalkDir::new(chart.join("ci"))
            .max_depth(1)
            .sort_by_file_name()
            .into_iter()
            .flatten()
        {
            let name = format!("{name}@{}", values.file_name().display());
            if name.ends_with("values.yaml") {
                cases.push(Case {
                    name,
                    chart: chart.into(),
                    values: Some(values.into_path()),
                });
            }
        }
    }
    Ok(cases)
}
