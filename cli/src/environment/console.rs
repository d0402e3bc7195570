use std::io::{IsTerminal, stdin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use nyl_compiler::Diagnostic;
use nyl_compiler::environment::Name;
use nyl_runtime::driver::Console;

use crate::terminal::{self, BOLD};

#[derive(Default)]
pub struct Terminal {
    /// Standard input is left alone until something waits for it.
    entered: OnceLock<Arc<AtomicBool>>,
}

impl Console for Terminal {
    fn line(&self, environment: &Name, unit: &Name, text: &str) {
        terminal::say(&format!("{BOLD}[{environment}/{unit}]{BOLD:#} {text}\n"));
    }

    fn notice(&self, diagnostic: &Diagnostic) {
        terminal::show(std::slice::from_ref(diagnostic));
    }

    fn is_interactive(&self) -> bool {
        stdin().is_terminal()
    }

    fn entered(&self) -> bool {
        let listen = || {
            let flag = Arc::<AtomicBool>::default();
            let shared = Arc::clone(&flag);
            std::thread::spawn(move || {
                stdin().lines().map_while(Result::ok).for_each(|_| shared.store(true, Ordering::Relaxed))
            });
            flag
        };
        self.is_interactive() && self.entered.get_or_init(listen).swap(false, Ordering::Relaxed)
    }
}
