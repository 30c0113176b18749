"""The pages on which people draw trees and judge outputs."""
