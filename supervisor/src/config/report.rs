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
