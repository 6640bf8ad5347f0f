"""Excel and OpenDocument workbooks. An xlsx file is read and edited as XML."""
