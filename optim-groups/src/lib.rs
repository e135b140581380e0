//! Parameter groups from names and shapes, and learning-rate schedules.
