"""Write hiczarr/formats/assemblies.tsv from bioframe. Run it after adding to `ASSEMBLIES`."""

import bioframe

from hiczarr.formats.assemblies import ASSEMBLIES, TABLE

lines = ["assembly\tchromosome\tlength\taliases"]
for name in ASSEMBLIES:
    if name == "danRer11":  # bioframe 0.8 answers with danRer10, so these rows stay as they are.
        lines += [line for line in TABLE.read_text().splitlines() if line.startswith(name)]
        continue
    for row in bioframe.assembly_info(name).seqinfo.itertuples():
        lines.append(f"{name}\t{row.name}\t{row.length}\t{row.aliases}")
TABLE.write_text("\n".join(lines) + "\n")
