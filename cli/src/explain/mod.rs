//! `nyl explain`.

mod field;
mod text;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use nyl_compiler::Options;
use nyl_diagnostic::{Code, Diagnostic, Outcome, codes, nearest};
use nyl_gitops::Project;
use nyl_gitops::explain::{Explained, explain_path, targets_to_explain};
use serde_json::{Value, json};

use crate::Status;
use crate::render::{self, Rendering, TargetChoice};
use crate::terminal::{self, BOLD};
use text::{declared, origin, readers, rebuild};

#[derive(Args)]
#[command(mut_arg("targets", |flag| flag.help("The target to ask about; repeat it for several. By default all")))]
pub struct ExplainArguments {
    /// A rendered file, a file or folder of the project, or an error code. Without one, what the next render would do
    subject: Option<String>,
    /// Explain this field of the rendered file, such as /spec/replicas
    #[arg(long, value_name = "POINTER", requires = "subject")]
    field: Option<String>,
    #[command(flatten)]
    targets: TargetChoice,
    /// A folder in the project
    #[arg(long, default_value = ".")]
    path: PathBuf,
    /// How to print the answer
    #[arg(short, long, value_enum, default_value_t)]
    output: ExplainFormat,
    /// Let templates read `secrets` and `env`, as the render does. Their values are not shown
    #[arg(long)]
    allow_secret_inputs: bool,
    /// Use no network: remote sources must be vendored or cached
    #[arg(long)]
    offline: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum ExplainFormat {
    #[default]
    Text,
    Json,
}

pub fn run(arguments: &ExplainArguments) -> Status {
    let is_code =
        |subject: &&str| subject.to_uppercase().starts_with("NYL-") && !Path::new(subject).exists();
    let (text, json) = match arguments.subject.as_deref().filter(is_code) {
        Some(name) => code(name)?,
        None => in_project(arguments)?,
    };
    match arguments.output {
        ExplainFormat::Text => terminal::print_styled(&text)?,
        ExplainFormat::Json => terminal::print_json(&json)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn code(name: &str) -> Result<(String, Value), Diagnostic> {
    let code = Code::named(&name.to_uppercase()).ok_or_else(|| {
        let problem = Diagnostic::error(codes::USAGE, format!("`{name}` is no code and no file"));
        let near = nearest(name, Code::all().map(Code::name))
            .map(|near| format!("did you mean `{near}`?"));
        problem.fix(near.unwrap_or("copy the code from the brackets of an error".into()))
    })?;
    let text = format!(
        "{BOLD}{code}{BOLD:#}\n{}\n\nFix: {}\n",
        code.meaning(),
        code.fix()
    );
    Ok((
        text,
        json!({"code": code, "meaning": code.meaning(), "fix": code.fix()}),
    ))
}

fn in_project(arguments: &ExplainArguments) -> Outcome<(String, Value)> {
    let options = Options {
        secret_inputs: arguments.allow_secret_inputs,
        ..Options::default()
    };
    let setup = Rendering {
        offline: arguments.offline,
        ..Rendering::default()
    }
    .setup(options);
    let mut renderer = render::open(Project::find(&arguments.path)?, setup)?;
    let (names, notes) = targets_to_explain(
        &renderer,
        &arguments.targets.chosen(true),
        arguments.subject.is_some(),
    )?;
    for note in notes {
        terminal::show(&[note]);
    }
    let Some(subject) = &arguments.subject else {
        let rebuilds = names
            .iter()
            .map(|name| renderer.compiler.rebuild(name))
            .collect::<Outcome<Vec<_>>>()?;
        return Ok((
            rebuilds.iter().map(rebuild).collect(),
            json!({"targets": rebuilds}),
        ));
    };
    let field = arguments.field.as_deref();
    let note = |is_current| match is_current {
        true => "",
        false => {
            "\nThe file differs from what the project renders now, which is what is explained.\n"
        }
    };
    Ok(
        match renderer
            .attempt(|renderer| explain_path(renderer, &names, Path::new(subject), field))?
        {
            Explained::Field { origin, is_current } => (
                field::origin(&origin) + note(is_current),
                json!({"field": origin, "current": is_current}),
            ),
            Explained::Rendered {
                origin: found,
                is_current,
            } => (
                origin(&found) + note(is_current),
                json!({"origin": found, "current": is_current}),
            ),
            Explained::Source {
                path,
                readers: found,
                environments,
            } => (
                readers(&path, &found) + &environments.iter().map(declared).collect::<String>(),
                json!({"path": path, "readers": found, "environments": environments}),
            ),
        },
    )
}
