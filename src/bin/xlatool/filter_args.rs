//! The flags that say which files count, in the commands that search folders.

use xlatool::formats::walk::Filter;

#[derive(clap::Args)]
#[group(id = "filter")]
pub struct FilterArgs {
    /// Leave out the files and folders that match, as a line of .gitignore would.
    #[arg(long, value_name = "GLOB", help_heading = "Files")]
    exclude: Vec<String>,
    /// In folders, leave out what git ignores.
    #[arg(long, help_heading = "Files")]
    respect_gitignore: bool,
    /// Skip named files that hold no module, for a hook that is given every file.
    #[arg(long, help_heading = "Files")]
    ignore_unknown: bool,
}

impl FilterArgs {
    pub fn filter(&self) -> Filter<'_> {
        Filter {
            exclude: &self.exclude,
            respects_gitignore: self.respect_gitignore,
            ignores_unknown: self.ignore_unknown,
        }
    }
}
