"""Conversion of published corpora, directory trees and label files into manifest rows."""
