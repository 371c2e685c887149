"""Labelled tables that are not one example a row, such as annotation tools' exports."""
