//! A thin training loop that resumes to the bit, for any model.
