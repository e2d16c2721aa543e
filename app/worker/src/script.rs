//! QuickJS, as yt-dlp calls it to answer YouTube's challenge. The script can compute and print, and do nothing else.

use std::io;
use std::path::Path;

use rquickjs::{CatchResultExt, Context, Function, Object, Runtime};

/// yt-dlp looks for these words. The number is that of the QuickJS-ng in `rquickjs`.
pub const VERSION: &str = "QuickJS-ng version 0.18.0";
const MOST_MEMORY: usize = 1 << 30;
/// The player is parsed by deep recursion.
const STACK: usize = 16 << 20;

pub fn run(file: &Path) -> io::Result<()> {
    let source = std::fs::read(file)?;
    confine::Confinement::COMPUTE.apply()?;
    let thread = std::thread::Builder::new().stack_size(STACK * 2).spawn(|| evaluate(source))?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn evaluate(source: Vec<u8>) -> io::Result<()> {
    let runtime = Runtime::new().map_err(io::Error::other)?;
    runtime.set_memory_limit(MOST_MEMORY);
    runtime.set_max_stack_size(STACK);
    Context::full(&runtime).map_err(io::Error::other)?.with(|context| {
        let run = || {
            let console = Object::new(context.clone())?;
            console.set(
                "log",
                Function::new(context.clone(), |text: rquickjs::Coerced<String>| println!("{}", text.0))?,
            )?;
            context.globals().set("console", console)?;
            let mut options = rquickjs::context::EvalOptions::default();
            options.strict = false;
            context.eval_with_options::<(), _>(source, options)
        };
        run().catch(&context).map_err(|error| io::Error::other(error.to_string()))
    })
}
