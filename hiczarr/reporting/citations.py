"""The papers that the methods paragraph cites."""

SCHICLUSTER = "Zhou et al. 2019, PNAS 116:14011"
SCHICSTACKL = "Wu et al., doi:10.1093/bib/bbab396"
SCANN = "doi:10.1186/s12864-024-10764-7"
BANDNORM = "doi:10.1186/s13059-022-02774-z"
