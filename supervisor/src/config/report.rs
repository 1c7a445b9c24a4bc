/// What is wrong with the configuration. Everything is gathered, so that one run shows it all.
#[derive(Debug, Default)]
pub struct Report {
    pub errors: Vec<String>,
    /// These fail `config --check`, but the server starts with them.
    pub defects: Vec<String>,
    pub warnings: Vec<String>,
    /// What is worth knowing, and not wrong.
    pub notes: Vec<String>,
}

impl Report {
    pub fn warn(&mut self, message: impl Into<String>) {
        self.warnings.push(message.into());
    }

    /// Records a failure as an error.
    pub fn check<T>(&mut self, result: Result<T, String>) -> Option<T> {
        result.map_err(|error| self.errors.push(error)).ok()
    }

    pub fn append(&mut self, other: Self) {
        self.errors.extend(other.errors);
        self.defects.extend(other.defects);
        self.warnings.extend(other.warnings);
        self.notes.extend(other.notes);
    }

    pub(super) fn messages_mut(&mut self) -> impl Iterator<Item = &mut String> {
        (self.errors.iter_mut().chain(&mut self.defects)).chain(&mut self.warnings)
    }

    /// Fails with the errors, and leaves the rest.
    pub fn take_errors(&mut self) -> anyhow::Result<()> {
        let errors = std::mem::take(&mut self.errors);
        anyhow::ensure!(errors.is_empty(), errors.join("; "));
        Ok(())
    }

    /// Each site finds the same fault in a default.
    pub fn drop_repeats(&mut self) {
        for messages in [&mut self.errors, &mut self.defects, &mut self.warnings] {
            let mut seen = std::collections::HashSet::new();
            messages.retain(|message| seen.insert(message.clone()));
        }
    }

    pub fn log(&self) {
        for note in &self.notes {
            tracing::info!("{note}");
        }
        for warning in self.defects.iter().chain(&self.warnings) {
            tracing::warn!("{warning}");
        }
        for error in &self.errors {
            tracing::error!("{error}");
        }
    }
}
